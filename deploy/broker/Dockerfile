# Build from the repository's root:
#   docker build -f deploy/broker/Dockerfile -t godwit-broker .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.work go.mod go.sum ./
COPY cmd/go.mod cmd/go.sum cmd/
COPY examples/oneport/go.mod examples/oneport/go.sum examples/oneport/
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/godwit-broker ./cmd/godwit-broker \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/godwit-broker /godwit-broker
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# A container's loopback is out of everyone else's reach.
ENV ARKE_BIND=0.0.0.0 ARKE_DATA_DIR=/data
# Prefetched deliveries that exceed --max-held-size wait here.
COPY --from=build --chown=65532:65532 /out/data /tmp
VOLUME /data
EXPOSE 50051
ENTRYPOINT ["/godwit-broker"]
