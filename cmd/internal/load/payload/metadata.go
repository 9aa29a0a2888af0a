package payload

import (
	"cmp"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// toMetadata checks here what the client would otherwise refuse on every call.
func toMetadata(s *scratch, n *tree.Node) (metadata.MD, error) {
	if n.Kind != tree.Object && n.Kind != tree.Null {
		return nil, fault(n, `metadata must be an object such as {"key":"value"}, not %s`, n.Kind)
	}
	md := make(metadata.MD, len(n.Kids))
	members := s.encoder.lastOfEachKey(n.Kids)
	for i := range members {
		member := &members[i]
		key := strings.ToLower(member.Key)
		if strings.HasPrefix(key, ":") {
			s.encoder.warn("metadata key %.100q is not sent; --authority sets :authority", member.Key)
			continue
		}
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
	case !n.IsScalar() && n.Kind != tree.Null: // ghz sends null as an empty value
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
	return cmp.Or(n.Bare, n.Text), ""
}
