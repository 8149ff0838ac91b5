FROM python:3.12-slim
WORKDIR /source
COPY setup.cfg pyproject.toml README.md LICENSE ./
COPY activedata activedata
COPY adapters adapters
COPY taggers taggers
RUN pip install --no-cache-dir ".[postgres]" && useradd --create-home activedata
USER activedata
WORKDIR /home/activedata
CMD ["activedata", "serve", "--json"]
