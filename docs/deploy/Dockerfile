# From the root of a checkout: docker build --file docs/deploy/Dockerfile --tag trawl .
FROM python:3.11-slim-bookworm

# tini reaps orphans, and passes SIGTERM on to the worker, which then drains.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        tini chromium-headless-shell chromium-sandbox fonts-liberation \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
COPY plugins /source/plugins
RUN pip install --no-cache-dir '/source[postgres]' && rm -rf /source

# Nothing here needs root, and for any other user a missing sandbox is an error.
RUN useradd --create-home --uid 10001 trawl
USER 10001
WORKDIR /home/trawl

ENTRYPOINT ["tini", "--", "trawl"]
CMD ["--help"]
