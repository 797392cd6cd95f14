port: 5432
