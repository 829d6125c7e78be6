from adx_shim.cli import main

main(prog_name="adx-shim")
