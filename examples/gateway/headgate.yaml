# Run it from this directory with `go run .`; a second run takes only newer releases.
listen: 127.0.0.1:0
data_dir: ./data
ingestors:
  - {name: releases, match: {stream: releases}, format: json, key: version}
gateways:
  - {name: notes, kind: releases, dir: ./releases, stream: releases}
