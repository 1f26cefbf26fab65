# From the root of a clone: docker build --file docker/Dockerfile --tag deedlog .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/deedlog \
 && pip --python /opt/deedlog/bin/python install --no-cache-dir --constraint constraints.txt ".[postgres,kafka,server,oidc,notifications]"

FROM python:3.11-slim
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin deedlog \
 && install --directory --owner deedlog --mode 700 /data /backups /witness /state
COPY --from=build /opt/deedlog /opt/deedlog
ENV PATH=/opt/deedlog/bin:$PATH PYTHONUNBUFFERED=1 DEEDLOG_STORE=/data/store
# The default witness and the callers' lock files. They must outlast a restart, and not be put back with the store.
ENV XDG_STATE_HOME=/state DEEDLOG_CALLERS=/state/callers
VOLUME /data /state
USER 10001
WORKDIR /data
EXPOSE 8470
CMD ["deedlog", "serve", "--host", "0.0.0.0", "--port", "8470"]
