"""From a lab's files to each subject's data, in layers: cells, then columns, then trials."""
