package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// greeting is what serve prints: its address, then commands that call it.
func (f *serveFlags) greeting(listening, profiles net.Addr) string {
	const method, data = "godwit.echo.v1.Echo/Unary", `'{"text":"hello"}'`
	address, target := listening.String(), dialable(listening)
	host, scheme := target, "http"
	call, curl := []string{selfCommand(), "call"}, []string{"curl"}
	if listening.Network() == "unix" {
		curl = append(curl, "--unix-socket", shellWord(address))
		address = "unix:" + address
		host, target = "localhost", address
	}
	if f.cert == "" {
		call = append(call, "--insecure")
	} else {
		// The certificate's names and issuer are the user's own; these calls only show that the server answers.
		scheme, call, curl = "https", append(call, "--skipTLS"), append(curl, "--insecure")
	}
	if f.clientCA != "" {
		const identity = "--cert client.pem --key client-key.pem"
		call, curl = append(call, identity), append(curl, identity)
	}

	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\nCall it with gRPC, Connect or REST:\n", address)
	fmt.Fprintf(&text, "  %s %s %s -d %s\n", strings.Join(call, " "), shellWord(target), method, data)
	fmt.Fprintf(&text, "  %s -H 'Content-Type: application/json' -d %s %s\n", strings.Join(curl, " "), data, shellWord(scheme+"://"+host+"/"+method))
	fmt.Fprintf(&text, "  %s %s\n", strings.Join(curl, " "), shellWord(scheme+"://"+host+"/v1/echo/hello"))
	fmt.Fprintf(&text, "Its OpenAPI document is at %s.\n", openAPIPath)
	if f.http3 {
		fmt.Fprintf(&text, "Over HTTP/3:\n  %s --http 3 %s %s -d %s\n", strings.Join(call, " "), shellWord(target), method, data)
	}
	if profiles != nil {
		fmt.Fprintf(&text, "Profile it:\n  go tool pprof %s\n", shellWord("http://"+dialable(profiles)+"/debug/pprof/profile"))
	}
	return text.String()
}

// dialable replaces "every interface" with loopback.
func dialable(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return address.String()
}

// selfCommand is how to start this program again. Under `go run` its own path is
// a file in Go's cache or temporary directory, which nobody would type.
func selfCommand() string {
	if strings.Contains(filepath.ToSlash(os.Args[0]), "/go-build") {
		if _, err := os.Stat(filepath.Join("cmd", "godwit", "serve.go")); err == nil {
			return "go run ./cmd/godwit"
		}
	}
	return shellWord(os.Args[0])
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text for a POSIX shell, if it needs that.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
