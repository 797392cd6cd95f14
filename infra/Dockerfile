# One image for `helmhold run`, `helmhold agent` and every function. From the repository's root:
#   docker build -f infra/Dockerfile -t helmhold .
FROM python:3.11-slim AS build
WORKDIR /src
RUN python -m venv /venv
COPY requirements.txt ./
RUN /venv/bin/pip install --no-cache-dir --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY shared shared
COPY docs/on-call.md docs/
RUN /venv/bin/pip install --no-cache-dir --no-deps . && /venv/bin/pip check

FROM python:3.11-slim
# The base image has no bytecode and the root is read-only, so every start would compile the standard library again.
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" -x 'site-packages|lib2to3'
COPY --from=build /venv /venv
WORKDIR /app
COPY functions functions
# COPY keeps the modes of the clone, whose umask may shut out other users.
RUN chmod -R a+rX functions
ENV PATH=/venv/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# This is a number, so that Kubernetes can tell that it is not root. Any other user works too, as OpenShift needs.
USER 65532:65532
# A function: functions-framework --source functions/NAME/main.py --target NAME
CMD ["helmhold", "--help"]
