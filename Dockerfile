# docker build -t earmark .
# docker build -t earmark:cuda --build-arg VARIANT=cuda .
# docker build -t earmark:slim --build-arg VARIANT=slim .
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ARG VARIANT=cpu
ARG CPU_TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/earmark/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source

# The dependencies come first, so that a change to the code reuses their layer.
#   cpu   takes torch and torchaudio together, since their builds must match.
#   cuda  takes their default builds, which bring CUDA's libraries and need only the host's driver.
#   slim  leaves out what serving on a CPU does not need.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/earmark \
    && python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], sep='\n')" > requirements.txt \
    && case "$VARIANT" in \
        cpu) pip install -c constraints.txt --no-deps --index-url "$CPU_TORCH_INDEX" torch torchaudio ;; \
        cuda) ;; \
        slim) sed -i -E '/^(torch|torchaudio|scikit-learn)\b/d' requirements.txt ;; \
        *) echo "VARIANT must be cpu, cuda or slim" >&2; exit 1 ;; \
    esac \
    && pip install -c constraints.txt -r requirements.txt

COPY . .
RUN pip install --no-deps .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/earmark earmark
COPY --from=build /opt/earmark /opt/earmark
ENV PATH=/opt/earmark/bin:$PATH EARMARK_HOME=/var/lib/earmark PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/earmark
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["earmark"]
CMD ["serve", "--host", "0.0.0.0"]
