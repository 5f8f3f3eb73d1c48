#!/usr/bin/env bash
# Builds an archive for each platform, a .deb for each that is Linux, and their checksums.
# `make dist` runs it. It needs Go, git, GNU tar and coreutils, and dpkg-deb.
set -euo pipefail
umask 022

if (($# < 3)) || [[ ! $1 =~ ^[0-9][0-9A-Za-z.+~-]*$ ]]; then
	echo "usage: $0 VERSION DIRECTORY OS/ARCH..., with a VERSION such as 1.2.0" >&2
	exit 2
fi
version=$1
mkdir -p "$2"
out=$(realpath "$2")
shift 2
cd "$(dirname "$0")/.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
# Files carry the commit's time, so that building a commit again gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

# notices prints the licences of Go and of each module in the binary.
notices() {
	local module dir file
	{
		echo "Go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/headgate | LC_ALL=C sort -u
	} | while read -r module dir; do
		for file in "$dir"/{LICEN[CS]E,Licen[cs]e,COPYING,NOTICE}*; do
			if [[ -f $file ]]; then
				printf '\n==== %s: %s\n\n' "$module" "${file##*/}"
				cat "$file"
			fi
		done
	done
}

archive() {
	local tree=$1
	mkdir "$tree"
	go build -ldflags "-s -w -X main.version=$version" -o "$tree/headgate" ./cmd/headgate
	notices >"$tree/THIRD-PARTY.txt"
	git ls-files -z README.md CHANGELOG.md docs deploy examples ':!*.go' ':!*.gitignore' | xargs -0 cp --parents -t "$tree"
	tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime="@$SOURCE_DATE_EPOCH" -cz \
		-f "$out/${tree##*/}.tar.gz" "${tree##*/}"
	built+=("${tree##*/}.tar.gz")
}

package() {
	local tree=$1 root=$1.deb name=headgate_${version}_$GOARCH.deb
	install -D "$tree/headgate" "$root/usr/bin/headgate"
	install -D -m 644 -t "$root/lib/systemd/system" deploy/systemd/headgate.service
	install -D -m 644 -t "$root/etc/headgate" deploy/systemd/headgate.yaml
	install -D -m 600 -t "$root/etc/headgate" deploy/systemd/environment
	install -d "$root/etc/headgate/schemas" "$root/usr/share/doc/headgate"
	cp -r "$tree"/{*.md,THIRD-PARTY.txt,docs,deploy,examples} "$root/usr/share/doc/headgate"
	install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
	install -m 644 -t "$root/DEBIAN" deploy/debian/{control,conffiles}
	printf 'Version: %s\nArchitecture: %s\nInstalled-Size: %s\n' \
		"$version" "$GOARCH" "$(du -sk --apparent-size "$root" | cut -f1)" >>"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/$name" >/dev/null
	built+=("$name")
}

built=()
for platform; do
	export GOOS=${platform%/*} GOARCH=${platform#*/}
	tree=$stage/headgate_${version}_${GOOS}_$GOARCH
	archive "$tree"
	if [[ $GOOS == linux ]]; then
		package "$tree"
	fi
done
cd "$out"
sha256sum "${built[@]}" | tee SHA256SUMS
