# packaging/build sets ARCH, BIN and VERSION.
name: shaper
arch: ${ARCH}
version: ${VERSION}
section: net
priority: optional
maintainer: the shaper authors
homepage: https://github.com/shaper/shaper
license: MIT
description: |
  queue for calls to rate-limited APIs
  shaperd keeps jobs in bounded per-tenant queues in Redis and sends them
  evenly, never above the configured rate. shaperctl inspects and steers it.
depends: [adduser, ca-certificates]
recommends: ["redis-server (>= 5:7.0) | valkey-server"]
contents:
  - {src: "${BIN}/shaperd", dst: /usr/bin/shaperd, expand: true}
  - {src: "${BIN}/shaperctl", dst: /usr/bin/shaperctl, expand: true}
  - {src: packaging/deb/shaperd.service, dst: /usr/lib/systemd/system/shaperd.service}
  - {src: packaging/deb/shaperd.socket, dst: /usr/lib/systemd/system/shaperd.socket}
  - {src: packaging/deb/default, dst: /etc/default/shaperd, type: config|noreplace, file_info: {mode: 0600}}
  - {src: dist/shaper.yaml, dst: /etc/shaper/shaper.yaml, type: config|noreplace}
  - {src: LICENSE, dst: /usr/share/doc/shaper/copyright}
  - {src: docs/*.md, dst: /usr/share/doc/shaper/}
scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
  postremove: packaging/deb/postrm
