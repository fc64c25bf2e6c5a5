package cloud

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

// gateway dispatches each HTTPS request, by host and path, to a Kubernetes endpoint or to the Google APIs.
type gateway struct {
	googleAPIs         http.Handler
	endpoints          *kubernetesEndpoints
	googleRequestCount *atomic.Int64
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, _, _ := strings.Cut(r.Host, ":")
	switch {
	case strings.HasSuffix(host, dnsEndpointSuffix):
		g.endpoints.serveDNSEndpoint(w, r, host)
	case strings.HasPrefix(r.URL.Path, "/kubernetes/"):
		http.StripPrefix("/kubernetes", http.HandlerFunc(g.endpoints.serveFirstCluster)).ServeHTTP(w, r)
	default:
		g.googleRequestCount.Add(1)
		// The path of a custom method ends in ":verb", which a ServeMux pattern cannot match. Rewrite it to "/verb".
		if resource, verb, found := strings.CutLast(r.URL.Path, ":"); found && !strings.Contains(verb, "/") {
			r.URL.Path, r.URL.RawPath = resource+"/"+verb, ""
		}
		g.googleAPIs.ServeHTTP(w, r)
	}
}

// connectProxy is an HTTPS proxy. It tunnels connections for the simulated hosts to upstreamAddress and rejects all
// others, so that no request leaves the machine.
type connectProxy struct {
	upstreamAddress string
	// fallback serves the requests whose method is not CONNECT.
	fallback http.Handler
}

func (p *connectProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		p.fallback.ServeHTTP(w, r)
		return
	}
	if host, _, _ := strings.Cut(r.Host, ":"); !isProxiedHost(host) {
		http.Error(w, "the sandbox proxy does not allow connections to host "+host, http.StatusForbidden)
		return
	}
	upstream, err := net.Dial("tcp", p.upstreamAddress)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = upstream.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(client, upstream)
		_ = client.Close()
	}()
	_, _ = io.Copy(upstream, client)
}

// isProxiedHost reports whether connectProxy accepts host. The GKE API is reachable only through its custom endpoint.
func isProxiedHost(host string) bool {
	isGoogleHost := strings.HasSuffix(host, ".googleapis.com") || strings.HasSuffix(host, dnsEndpointSuffix)
	return isGoogleHost && host != "container.googleapis.com"
}
