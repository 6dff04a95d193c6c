from evalspec.cli import main

main(prog_name="evalspec")
