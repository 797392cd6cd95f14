# One image for `helmhold run`, `helmhold agent` and every function. From the repository's root:
#   docker build -f infra/Dockerfile -t helmhold .
FROM python:3.11-slim AS build
WORKDIR /src
RUN python -m venv /venv
COPY requirements.txt ./
RUN /venv/bin/pip install --no-cache-dir --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY shared shared
RUN /venv/bin/pip install --no-cache-dir --no-deps . && /venv/bin/pip check

FROM python:3.11-slim
COPY --from=build /venv /venv
WORKDIR /app
COPY functions functions
ENV PATH=/venv/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# A function: functions-framework --source functions/NAME/main.py --target NAME
CMD ["helmhold", "--help"]
