# A broker, a database, a service and its standby. The passwords go into URLs, so use letters and digits.
# Clients connect to amqp://activedata:PASSWORD@localhost. Give them users of their own as docs/deployment.md says.
name: activedata

services:
  broker:
    image: rabbitmq:4
    hostname: broker # RabbitMQ files its data under its host's name
    environment:
      RABBITMQ_DEFAULT_USER: activedata
      RABBITMQ_DEFAULT_PASS: ${BROKER_PASSWORD:?choose a password for the broker}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["broker:/var/lib/rabbitmq"]
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: activedata
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped

  service:
    build:
      context: ../..
      dockerfile: examples/deploy/Dockerfile
    environment:
      ACTIVEDATA_URL: postgresql://activedata:${DATABASE_PASSWORD}@database/activedata
      ACTIVEDATA_BROKER: amqp://activedata:${BROKER_PASSWORD}@broker
    deploy:
      replicas: 2
    depends_on: [broker, database]
    restart: unless-stopped

volumes:
  broker:
  database:
