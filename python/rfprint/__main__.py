from rfprint.cli import main

raise SystemExit(main())
