from hueproof.cli import main

main()
