package broker

import (
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
)

// AllowList holds the brokers that clients may name in Connect.
type AllowList []allowed

type allowed struct {
	pattern string
	// port is 0 for any.
	port int
}

// ParseAllowList reads entries of the form host or host:port, where * in a host
// stands for any run of characters.
func ParseAllowList(entries []string) (AllowList, error) {
	var list AllowList
	for _, entry := range entries {
		a := allowed{pattern: strings.TrimSpace(entry)}
		if host, port, err := net.SplitHostPort(a.pattern); err == nil {
			n, err := strconv.ParseUint(port, 10, 16)
			if err != nil || n == 0 {
				return nil, fmt.Errorf("allowed broker %q: the port must be from 1 to 65535", entry)
			}
			a = allowed{pattern: host, port: int(n)}
		}
		a.pattern = strings.ToLower(strings.Trim(a.pattern, "[]"))
		if a.pattern == "" || strings.ContainsAny(a.pattern, `/\[]? `) {
			return nil, fmt.Errorf("allowed broker %q: want host or host:port", entry)
		}
		// 10.0.0.* would also match the name 10.0.0.example.com.
		if strings.HasSuffix(a.pattern, "*") && a.pattern != "*" {
			return nil, fmt.Errorf("allowed broker %q: a host cannot end in *, which would match any domain", entry)
		}
		list = append(list, a)
	}
	return list, nil
}

func (l AllowList) allows(host string, port int) bool {
	for _, a := range l {
		// ParseAllowList lets no malformed pattern through.
		if ok, _ := path.Match(a.pattern, strings.ToLower(host)); ok && (a.port == 0 || a.port == port) {
			return true
		}
	}
	return len(l) == 0
}
