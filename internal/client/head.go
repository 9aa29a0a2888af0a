package client

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// prepare fills in the timeout and metadata of an attempt's opening, and returns
// what will send it.
func (a *attempt) prepare(picked metadata.MD, fields []stream.Field, o *protocol.Opening) (protocol.Opener, error) {
	c := a.call
	authority, err := a.authority(picked)
	if err != nil {
		return nil, err
	}
	a.host = authority
	opener, err := c.client.openers.get(c.client.cfg.Protocol, &protocol.Shape{
		Method: c.method, PathPrefix: c.client.cfg.Wire.PathPrefix, Kind: c.kind,
		Scheme: a.conn.Scheme, Authority: authority, UserAgent: c.client.cfg.Channel.UserAgent,
		Codec: c.subtype, Compression: c.compression, Accept: c.accept(),
		DeclaredFree: c.witness != nil && c.witness.DeclaredFree,
	})
	if err != nil {
		a.fate = final
		return nil, err
	}
	if a.previous > 0 {
		fields = append(fields, stream.Field{Name: "grpc-previous-rpc-attempts", Value: strconv.Itoa(a.previous)})
	}
	if len(a.conn.Credentials) > 0 || c.credentials != nil {
		fields, err = a.appendCredentials(fields, authority)
		if err != nil {
			return nil, err
		}
	}
	own, _ := metadata.FromOutgoingContext(a.ctx)
	for _, md := range [...]metadata.MD{own, picked, a.conn.Metadata} {
		if len(md) == 0 {
			continue
		}
		fields, err = appendChecked(fields, md)
		if err != nil {
			a.fate = final
			return nil, err
		}
	}
	o.Fields = fields
	// Last, since credentials may have taken their time.
	if deadline, ok := a.ctx.Deadline(); ok {
		o.Timeout = time.Until(deadline)
		if o.Timeout <= 0 {
			a.fate = final
			return nil, status.FromContextError(context.DeadlineExceeded).Err()
		}
	}
	return opener, nil
}

func appendChecked(fields []stream.Field, md metadata.MD) ([]stream.Field, error) {
	if err := protocol.ValidateMetadata(md); err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	from := len(fields)
	fields = protocol.AppendMetadata(fields, "", md)
	// In a fixed order equal metadata makes equal bytes, which a server need not
	// decode again.
	slices.SortStableFunc(fields[from:], func(a, b stream.Field) int { return strings.Compare(a.Name, b.Name) })
	return fields, nil
}

// accept lists the compressors that replies may use.
func (c *call) accept() string {
	switch usual := c.client.accept; {
	case c.acceptable != nil:
		return strings.Join(c.acceptable, ",")
	case c.compression != "" && c.compression != "gzip" && !slices.Contains(strings.Split(usual, ","), c.compression):
		return strings.TrimPrefix(usual+","+c.compression, ",")
	default:
		return usual
	}
}

// authority returns the connection's authority, or another that its credentials
// vouch for (gRFC A81).
func (a *attempt) authority(picked metadata.MD) (string, error) {
	authority := a.call.authority
	if authority == "" && len(picked[":authority"]) > 0 {
		authority = picked[":authority"][0]
	}
	if authority == "" {
		return a.conn.Authority, nil
	}
	validator, ok := a.conn.Peer.AuthInfo.(credentials.AuthorityValidator)
	if !ok {
		return "", status.Errorf(codes.Unavailable, "credentials of type %T do not implement the AuthorityValidator interface, but authority override specified with CallAuthority call option", a.conn.Peer.AuthInfo)
	}
	if err := validator.ValidateAuthority(authority); err != nil {
		return "", status.Errorf(codes.Unavailable, "failed to validate authority %q : %v", authority, err)
	}
	return authority, nil
}

func (a *attempt) appendCredentials(fields []stream.Field, authority string) ([]stream.Field, error) {
	c, info := a.call, a.conn.Peer.AuthInfo
	ctx := peer.NewContext(a.ctx, new(a.conn.Peer))
	ctx = credentials.NewContextWithRequestInfo(ctx, credentials.RequestInfo{Method: c.method, AuthInfo: info})
	service := c.method
	if slash := strings.LastIndexByte(service, '/'); slash >= 0 {
		service = service[:slash]
	}
	audience := "https://" + strings.TrimSuffix(authority, ":443") + service

	// Among the connection's credentials a later value replaces an earlier one;
	// the call's own are sent beside them. The codes are grpc-go's.
	md := metadata.MD{}
	for _, creds := range a.conn.Credentials {
		values, err := creds.GetRequestMetadata(ctx, audience)
		if err != nil {
			return nil, credentialsStatus(err, codes.Unauthenticated)
		}
		for name, value := range values {
			md.Set(name, value)
		}
	}
	if creds := c.credentials; creds != nil {
		if creds.RequireTransportSecurity() && credentials.CheckSecurityLevel(info, credentials.PrivacyAndIntegrity) != nil {
			return nil, status.Error(codes.Unauthenticated, "transport: cannot send secure credentials on an insecure connection")
		}
		values, err := creds.GetRequestMetadata(ctx, audience)
		if err != nil {
			return nil, credentialsStatus(err, codes.Internal)
		}
		for name, value := range values {
			md.Append(name, value)
		}
	}
	return appendChecked(fields, md)
}

func credentialsStatus(err error, otherwise codes.Code) error {
	if _, ok := status.FromError(err); ok {
		return channel.ControlPlaneStatus(err, "transport: received per-RPC creds error")
	}
	return status.Errorf(otherwise, "transport: per-RPC creds failed due to error: %v", err)
}
