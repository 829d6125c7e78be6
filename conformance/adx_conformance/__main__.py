from adx_conformance.cli.main import main

main()
