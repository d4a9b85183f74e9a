package kubelets

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
)

const tokensField = "volume_context.csi.storage.k8s.io/serviceAccount.tokens"

// tokenClaims leaves out the issuer, which is a setting of the API server.
type tokenClaims struct {
	Aud        []string
	Sub        string
	Iat, Exp   int64
	Kubernetes struct {
		Namespace      string
		Node           struct{ Name string }
		Pod            struct{ Name, UID string }
		ServiceAccount struct{ Name string }
	} `json:"kubernetes.io"`
}

// describeTokens replaces each token by its claims. It numbers a pod's tokens, to show whether one is used again. A text
// that holds no tokens stays as it is, and so counts as a difference.
func (p *plugin) describeTokens(text string) string {
	var tokens map[string]authenticationv1.TokenRequestStatus
	if json.Unmarshal([]byte(text), &tokens) != nil {
		return text
	}
	var words []string
	for _, audience := range slices.Sorted(maps.Keys(tokens)) {
		token := tokens[audience].Token
		_, rest, _ := strings.Cut(token, ".")
		encoded, _, _ := strings.Cut(rest, ".")
		payload, err := base64.RawURLEncoding.DecodeString(encoded)
		var claims tokenClaims
		if err != nil || json.Unmarshal(payload, &claims) != nil {
			return text
		}
		bound := claims.Kubernetes
		if !slices.Contains(p.tokens[bound.Pod.UID], token) {
			p.tokens[bound.Pod.UID] = append(p.tokens[bound.Pod.UID], token)
		}
		words = append(words, fmt.Sprintf("%s:number=%d,aud=%v,sub=%s,seconds=%d,node=%s,pod=%s/%s/%s,account=%s", audience,
			slices.Index(p.tokens[bound.Pod.UID], token)+1, claims.Aud, claims.Sub, claims.Exp-claims.Iat, bound.Node.Name,
			bound.Namespace, bound.Pod.Name, bound.Pod.UID, bound.ServiceAccount.Name))
	}
	return strings.Join(words, ";")
}
