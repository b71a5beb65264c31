package asynqbridge

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of asynq's TaskMessage, whose generated code is internal to asynq.
const (
	fieldType         protowire.Number = 1
	fieldPayload      protowire.Number = 2
	fieldError        protowire.Number = 7
	fieldDeadline     protowire.Number = 9
	fieldLastFailedAt protowire.Number = 11
	fieldRetention    protowire.Number = 12
	fieldCompletedAt  protowire.Number = 13
	fieldHeader       protowire.Number = 15

	fieldHeaderName  protowire.Number = 1
	fieldHeaderValue protowire.Number = 2
)

// A message is what the intake needs of a stored task.
type message struct {
	typeName string
	payload  []byte
	headers  map[string]string
	// deadline is in Unix seconds and retention in seconds; zero means none.
	deadline, retention int64
}

func decodeMessage(data []byte) (message, error) {
	m := message{headers: map[string]string{}}
	for len(data) > 0 {
		field, rest, err := nextField(data)
		if err != nil {
			return m, err
		}
		switch data = rest; field.number {
		case fieldType:
			m.typeName = string(field.bytes)
		case fieldPayload:
			m.payload = field.bytes
		case fieldDeadline:
			m.deadline = field.integer
		case fieldRetention:
			m.retention = field.integer
		case fieldHeader:
			if err := m.decodeHeader(field.bytes); err != nil {
				return m, err
			}
		}
	}
	return m, nil
}

func (m *message) decodeHeader(entry []byte) error {
	var name, value string
	for len(entry) > 0 {
		field, rest, err := nextField(entry)
		if err != nil {
			return err
		}
		switch entry = rest; field.number {
		case fieldHeaderName:
			name = string(field.bytes)
		case fieldHeaderValue:
			value = string(field.bytes)
		}
	}
	m.headers[name] = value
	return nil
}

type wireField struct {
	number  protowire.Number
	bytes   []byte
	integer int64
}

func nextField(data []byte) (field wireField, rest []byte, err error) {
	number, kind, length := protowire.ConsumeField(data)
	if length < 0 {
		return field, nil, fmt.Errorf("not an asynq task: %w", protowire.ParseError(length))
	}
	_, _, tagLength := protowire.ConsumeTag(data)
	field.number = number
	switch kind {
	case protowire.BytesType:
		field.bytes, _ = protowire.ConsumeBytes(data[tagLength:])
	case protowire.VarintType:
		n, _ := protowire.ConsumeVarint(data[tagLength:])
		field.integer = int64(n) // protobuf stores an int64 as its bits
	}
	return field, data[length:], nil
}

// A field that is appended to a message replaces any earlier value of it.

func completionFields(now time.Time) []byte { return appendTime(nil, fieldCompletedAt, now) }

func failureFields(reason string, now time.Time) []byte {
	fields := protowire.AppendTag(nil, fieldError, protowire.BytesType)
	return appendTime(protowire.AppendString(fields, reason), fieldLastFailedAt, now)
}

func appendTime(fields []byte, number protowire.Number, t time.Time) []byte {
	fields = protowire.AppendTag(fields, number, protowire.VarintType)
	return protowire.AppendVarint(fields, uint64(t.Unix()))
}
