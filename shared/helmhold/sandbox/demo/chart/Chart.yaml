apiVersion: v2
name: orders-db
version: 1.0.0
