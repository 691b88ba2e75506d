from situated_jax.cli.main import main

main()
