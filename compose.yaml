# Two workers on PostgreSQL and Redis. See docs/operations.md.
services:
  toolcrib:
    build: .
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    env_file: .env
    # These would win over the file, so each takes the file's value if it has one.
    environment:
      TOOLCRIB_DATABASE_URL: ${TOOLCRIB_DATABASE_URL:-postgres://toolcrib:${POSTGRES_PASSWORD}@postgres/toolcrib}
      TOOLCRIB_REDIS_URL: ${TOOLCRIB_REDIS_URL:-redis://redis:6379/0}
      TOOLCRIB_PUBLIC_URL: ${TOOLCRIB_PUBLIC_URL:-http://localhost:8000}
      # A proxy on the host arrives from this network's gateway. Untrusted, it would make all visitors one address.
      TOOLCRIB_TRUSTED_PROXIES: ${TOOLCRIB_TRUSTED_PROXIES:-172.29.83.0/24}
      TOOLCRIB_LOG_FORMAT: ${TOOLCRIB_LOG_FORMAT:-json}
      # Or a server's settings could name it as a variable.
      POSTGRES_PASSWORD: ""
    ports: ["127.0.0.1:8000:8000"]
    # It holds the generated keys, without which the stored secrets cannot be read.
    volumes: ["home:/var/lib/toolcrib"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    # Reaps the processes that stdio servers leave behind.
    init: true
    # Calls in flight get 25 seconds to finish.
    stop_grace_period: 45s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: toolcrib
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets a new database up listens only on a Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, toolcrib]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  redis:
    image: redis:7
    # Nothing in it needs to outlast a restart.
    command: [redis-server, --save, ""]
    restart: unless-stopped

networks:
  default:
    ipam:
      config: [{subnet: 172.29.83.0/24}]

volumes:
  home:
  postgres:
