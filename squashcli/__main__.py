from squashcli.cli.main import main

main()
