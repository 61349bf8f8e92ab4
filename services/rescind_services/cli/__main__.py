from rescind_services.cli import main

main(prog_name="rescind")
