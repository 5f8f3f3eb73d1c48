package cluster

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// startNginx returns the URL of a balancer in front of the nodes.
func startNginx(t *testing.T, nodes []*rig.Server) string {
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = rig.Tool(t, "/usr/sbin/nginx")
	}
	dir, address, upstream := t.TempDir(), fmt.Sprint("127.0.0.1:", rig.FreePort(t)), ""
	for _, n := range nodes {
		upstream += "server " + n.Addr + " max_fails=0; "
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	upstream headgate { %s keepalive 32; }
	server {
		listen %s;
		client_max_body_size 16m;
		location /peer/ { return 404; }
		location / {
			proxy_pass http://headgate;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_set_header Host $http_host;
		}
	}
}`, upstream, address), 0o600))
	nginx := rig.Start(t, exec.CommandContext(t.Context(), program, "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
	require.NoError(t, nginx.Await(t.Context(), func() error {
		r, err := try(t.Context(), "http://"+address, "GET /readyz", "")
		if err == nil && r.status != http.StatusOK {
			err = fmt.Errorf("status %d", r.status)
		}
		return err
	}))
	return "http://" + address
}
