# The tag must match base_os_version in project.yaml, which picks the image that runs the targets.
FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    ninja-build patch patchelf zip libfmt-dev libcli11-dev nlohmann-json3-dev libdlpack-dev libeigen3-dev
COPY . $SRC/strain
COPY .clusterfuzzlite/build.sh $SRC/
WORKDIR $SRC/strain
