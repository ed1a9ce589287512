from oarlock_service.cli import main

main()
