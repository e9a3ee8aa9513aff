# A database and three workers on one machine. See README.md.
name: trawl

x-trawl: &trawl
  build:
    context: ../..
    dockerfile: docs/deploy/Dockerfile
  environment:
    PGPASSWORD: ${PGPASSWORD:?choose a password for the database}

services:
  db:
    image: postgres:15
    environment:
      POSTGRES_USER: trawl
      POSTGRES_DB: crawls
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for the database}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  submit:
    <<: *trawl
    command: [crawl, /urls.txt, --job, "postgresql://trawl@db/crawls#pages", --submit]
    volumes:
      - ./urls.txt:/urls.txt:ro
    depends_on:
      db:
        condition: service_healthy

  worker:
    <<: *trawl
    command: [worker, "postgresql://trawl@db/crawls#pages", --concurrency, "8"]
    depends_on:
      submit:
        condition: service_completed_successfully
    restart: on-failure
    stop_grace_period: 30s
    shm_size: 2gb
    # Docker's own profile forbids the namespaces that Chromium's sandbox is made of.
    security_opt: [seccomp=unconfined]
    deploy:
      replicas: 3
      resources:
        limits:
          memory: 3g

  export:
    <<: *trawl
    command: [export, "postgresql://trawl@db/crawls#pages"]
    profiles: [by-hand]

volumes:
  db:
