# From the root of the module:
#   docker build -f examples/kubernetes/Dockerfile -t wordcount:1 .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The image has no C library and no time zones, so the programs bring all that they need.
RUN CGO_ENABLED=0 go build -trimpath -tags timetzdata,grpcnotrace -o /out/ ./examples/wordcount ./cmd/tine

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
ENV PATH=/usr/local/bin
# A number, or Kubernetes cannot tell that it is not root.
USER 65532:65532
EXPOSE 3772 3774
ENTRYPOINT ["wordcount"]
