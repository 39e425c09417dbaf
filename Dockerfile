FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/toolcrib \
    && /opt/toolcrib/bin/pip install --no-cache-dir -c constraints.txt ".[code,otel,postgres,redis,sso]"

FROM python:3.11-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/toolcrib /opt/toolcrib
RUN useradd --uid 10001 --create-home --home-dir /var/lib/toolcrib toolcrib
ENV PATH=/opt/toolcrib/bin:$PATH TOOLCRIB_HOME=/var/lib/toolcrib
USER 10001
WORKDIR /var/lib/toolcrib
VOLUME /var/lib/toolcrib
EXPOSE 8000
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
ENTRYPOINT ["toolcrib"]
CMD ["serve", "--host", "0.0.0.0"]
