from ctrstream.cli import main

main(prog_name="ctronline")
