# A broker, a database, a service and its standby. The passwords go into URLs, so use letters and digits.
# Clients connect to localhost as users of their own. Add those with `docker compose exec broker rabbitmqctl ...`,
# as docs/deployment.md says, and give them their rights at the end of this file.
name: activedata

services:
  broker:
    image: rabbitmq:4
    hostname: broker # RabbitMQ files its data under its host's name
    environment:
      RABBITMQ_DEFAULT_USER: service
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
      ACTIVEDATA_BROKER: amqp://service:${BROKER_PASSWORD}@broker
    configs:
      - { source: settings, target: /home/activedata/activedata.toml }
    deploy:
      replicas: 2
    depends_on: [broker, database]
    restart: unless-stopped

volumes:
  broker:
  database:

configs:
  settings:
    content: |
      [access]
      register = ["ops"]
      admin = ["ops"]
      subscribe = ["*"]
      publish = { "*" = ["*"] }
