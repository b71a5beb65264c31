package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/shaper/shaper/internal/api"
)

const securityScheme = "token"

func newSpec(version string) *huma.OpenAPI {
	return &huma.OpenAPI{
		Info: &huma.Info{
			Title:       "shaper",
			Version:     cmp.Or(version, "devel"),
			Description: "Bounded per-tenant queues, drained at an even rate toward a rate-limited API.",
		},
		Components: &huma.Components{
			SecuritySchemes: map[string]*huma.SecurityScheme{securityScheme: {Type: "http", Scheme: "bearer"}},
		},
	}
}

func (s *Server) addOpenAPIRoute() {
	// huma registers its own error form, which no route uses.
	schemas := s.huma.OpenAPI().Components.Schemas.Map()
	delete(schemas, "ErrorModel")
	delete(schemas, "ErrorDetail")

	document := sync.OnceValues(s.huma.OpenAPI().MarshalJSON)
	s.mount(route{method: http.MethodGet, path: "/openapi.json", access: anyone}, func(c call) error {
		text, err := document()
		if err != nil {
			return err
		}
		c.w.Header().Set("Content-Type", api.TypeJSON)
		_, _ = c.w.Write(text)
		return nil
	})
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

// operation describes what every route has: its path's names, its access and its errors.
func (s *Server) operation(rt route) huma.Operation {
	op := huma.Operation{
		Method: rt.method, Path: rt.path, OperationID: rt.id, Summary: rt.summary,
		Description: "If tokens are set, this needs " + rt.access.String() + ".",
		Metadata:    map[string]any{routeKey: rt},
		Responses: map[string]*huma.Response{
			"default": {Description: "A problem", Content: media[api.Problem](s, api.TypeProblem)},
		},
	}
	if rt.access != anyone {
		op.Security = []map[string][]string{{securityScheme: {}}, {}}
	}
	for _, name := range wildcard.FindAllStringSubmatch(rt.path, -1) {
		param := parameter("path", name[1], huma.TypeString, "Percent-encoded.")
		param.Required = true
		op.Parameters = append(op.Parameters, param)
	}
	return op
}

// content is a body's schema by media type.
type content = map[string]*huma.MediaType

// A shape describes a route that reads its own request.
type shape struct {
	params  []*huma.Param
	body    content
	answers map[int]content
}

// handleRaw serves rt without huma, for speed or because its body is not one JSON value.
// It refuses the query parameters that sh does not list.
func (s *Server) handleRaw(rt route, sh shape, serve func(call) error) {
	s.describe(rt, sh)
	s.mount(rt, func(c call) error {
		if c.r.URL.RawQuery != "" {
			if err := sh.checkQuery(c.r.URL.RawQuery); err != nil {
				return err
			}
		}
		return serve(c)
	})
}

func (sh shape) checkQuery(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return api.Invalid("query", "%v", err)
	}
	for name := range values {
		if !slices.ContainsFunc(sh.params, func(p *huma.Param) bool { return p.In == "query" && p.Name == name }) {
			return api.Invalid(name, "unknown query parameter")
		}
	}
	return nil
}

func (s *Server) describe(rt route, sh shape) {
	op := s.operation(rt)
	op.Parameters = append(op.Parameters, sh.params...)
	if sh.body != nil {
		op.RequestBody = &huma.RequestBody{Content: sh.body}
	}
	for status, body := range sh.answers {
		op.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: body}
	}
	s.huma.OpenAPI().AddOperation(&op)
}

func media[T any](s *Server, mediaType string) content {
	return content{mediaType: {Schema: s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

func parameter(in, name, kind, description string) *huma.Param {
	return &huma.Param{In: in, Name: name, Description: description, Schema: &huma.Schema{Type: kind}}
}
