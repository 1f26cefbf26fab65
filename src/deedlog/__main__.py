from deedlog.cli import main

main()
