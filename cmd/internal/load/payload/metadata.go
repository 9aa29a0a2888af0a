package payload

import (
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// toMetadata checks here what the client would otherwise refuse on every call.
func toMetadata(_ *scratch, n *tree.Node) (metadata.MD, error) {
	if n.Kind != tree.Object {
		return nil, fault(n, `metadata must be an object such as {"key":"value"}, not %s`, n.Kind)
	}
	md := make(metadata.MD, len(n.Kids))
	for i := range n.Kids {
		member := &n.Kids[i]
		key := strings.ToLower(member.Key)
		if key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			return nil, fault(member, "metadata key %q: only letters, digits, '-', '_' and '.' are allowed", member.Key)
		}
		for _, value := range elementsOf(member) {
			text, problem := metadataValue(key, &value)
			if problem != "" {
				return nil, fault(member, "metadata key %q: %s", member.Key, problem)
			}
			md[key] = append(md[key], text)
		}
	}
	return md, nil
}

func metadataValue(key string, n *tree.Node) (value, problem string) {
	switch {
	case !n.IsScalar():
		return "", "expected a string, found " + n.Kind.String()
	case strings.HasSuffix(key, "-bin"):
		raw, ok := decodeBase64(n.Text)
		if !ok {
			return "", "a -bin value must be base64"
		}
		return string(raw), ""
	case strings.ContainsFunc(n.Text, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", "only printable ASCII is allowed; send other text as base64 under a key that ends in -bin"
	}
	return n.Text, ""
}
