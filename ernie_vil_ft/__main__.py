from ernie_vil_ft.cli.main import main

main()
