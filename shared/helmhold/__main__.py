from helmhold.cli import main

main()
