"""Files: labs' tables as columns, and the formats in which results are stored."""
