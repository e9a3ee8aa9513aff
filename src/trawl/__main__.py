from trawl._cli import main

main()
