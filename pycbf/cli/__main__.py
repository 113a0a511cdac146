from pycbf.cli import main

main()
