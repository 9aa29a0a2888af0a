package unlinked

import (
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/anypb"
)

const errorInfoName = "google.rpc.ErrorInfo"

// The fields of an ErrorInfo, and of any map's entry.
const (
	reasonField, domainField, metadataField = 1, 2, 3
	keyField, valueField                    = 1, 2
)

// ErrorMetadata returns the metadata of a status's first google.rpc.ErrorInfo.
func ErrorMetadata(st *status.Status) map[string]string {
	for _, detail := range st.Proto().GetDetails() {
		if detail.MessageName() != errorInfoName {
			continue
		}
		metadata := map[string]string{}
		for entry := range fields(detail.GetValue(), metadataField, protowire.BytesType) {
			metadata[stringField(entry, keyField)] = stringField(entry, valueField)
		}
		return metadata
	}
	return nil
}

// WithErrorInfo returns an error's status with a google.rpc.ErrorInfo added. The
// strings must be UTF-8.
func WithErrorInfo(st *status.Status, reason, domain string, metadata map[string]string) *status.Status {
	info := appendString(appendString(nil, reasonField, reason), domainField, domain)
	for key, value := range metadata {
		entry := appendString(appendString(nil, keyField, key), valueField, value)
		info = appendString(info, metadataField, string(entry))
	}
	full := st.Proto()
	full.Details = append(full.Details, &anypb.Any{TypeUrl: "type.googleapis.com/" + errorInfoName, Value: info})
	return status.FromProto(full)
}
