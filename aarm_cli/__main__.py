from aarm_cli.main import main

main()
