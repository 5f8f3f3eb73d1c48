# From the top of the repository: docker build -f deploy/Dockerfile -t headgate .
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -tags nomsgpack -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/headgate ./cmd/headgate \
    && mkdir /out/data

# Certificate authorities, time zones and /tmp; no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/headgate /usr/bin/headgate
COPY --from=build --chown=65532:65532 /out/data /var/lib/headgate
USER 65532:65532
# The server will not listen here without tokens, or --no-auth.
ENV HEADGATE_LISTEN=:8080 HEADGATE_DATA_DIR=/var/lib/headgate
VOLUME /var/lib/headgate
EXPOSE 8080
ENTRYPOINT ["headgate"]
CMD ["serve"]
