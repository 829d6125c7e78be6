from adx_conformance.cli import main

main()
