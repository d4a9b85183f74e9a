package kubelet

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	authenticationv1 "k8s.io/api/authentication/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/release"
)

// Upstream:
//   - pkg/volume/csi/csi_mounter.go: podServiceAccountTokenAttrs
//   - pkg/kubelet/token/token_manager.go: GetServiceAccountToken, requiresRefresh
//   - pkg/serviceaccount/claims.go: Claims
//
// Differs on purpose: the kubelet makes a token itself, where the real one asks the API server, so that fails only for a
// pod that is gone, and the ServiceAccount need not exist. A token has the form and the claims of a real one, but no key
// verifies it.

const (
	tokensKey = "csi.storage.k8s.io/serviceAccount.tokens"
	// issuer is also the audience of a token that was requested with none.
	issuer = "https://kubernetes.default.svc.cluster.local"
	// maxTokenAge is the age at which a token is renewed, however long it is valid.
	maxTokenAge = 24 * time.Hour
)

// tokenKey identifies a token in a pod's cache.
type tokenKey struct {
	audience string
	lifetime time.Duration
}

func tokenKeyOf(request storagev1.TokenRequest) tokenKey {
	return tokenKey{request.Audience, time.Duration(ptr.Deref(request.ExpirationSeconds, 3600)) * time.Second}
}

// renewalWindow is the shortest time for which one of a driver's tokens is due for renewal and still valid.
func renewalWindow(driver *storagev1.CSIDriver) time.Duration {
	window := time.Duration(1<<63 - 1)
	for _, request := range driver.Spec.TokenRequests {
		window = min(window, tokenKeyOf(request).lifetime/5)
	}
	return window
}

// addTokens gives a request the tokens that the CSIDriver asks for. A block volume gets none.
func (m *mounter) addTokens(request *csi.NodePublishVolumeRequest) error {
	driver := m.csiDriver(m.driver)
	if m.block || driver == nil || len(driver.Spec.TokenRequests) == 0 {
		return nil
	}
	tokens := map[string]authenticationv1.TokenRequestStatus{}
	for _, wanted := range driver.Spec.TokenRequests {
		key := tokenKeyOf(wanted)
		if _, cached := m.tokens[key]; !cached && m.pods[m.pod.UID] == nil {
			return fmt.Errorf("failed to fetch token: pods %q not found", m.pod.Name)
		}
		tokens[wanted.Audience] = m.token(key)
	}
	field := &request.VolumeContext
	if m.process.Release().Has(release.TokensInSecrets) && ptr.Deref(driver.Spec.ServiceAccountTokenInSecrets, false) {
		field = &request.Secrets
	}
	entries := map[string]string{}
	maps.Copy(entries, *field)
	entries[tokensKey] = string(encode(tokens))
	*field = entries
	return nil
}

// token reuses a token until four fifths of its lifetime have passed.
func (m *mounter) token(key tokenKey) authenticationv1.TokenRequestStatus {
	cached, ok := m.tokens[key]
	if age := key.lifetime - time.Until(cached.ExpirationTimestamp.Time); ok && age < min(key.lifetime/5*4, maxTokenAge) {
		return cached
	}
	now, account := time.Now(), m.pod.Spec.ServiceAccountName
	claims := tokenClaims{
		Audience: []string{cmp.Or(key.audience, issuer)}, Issuer: issuer,
		Subject:  "system:serviceaccount:" + m.pod.Namespace + ":" + account,
		IssuedAt: now.Unix(), NotBefore: now.Unix(), Expiry: now.Add(key.lifetime).Unix(),
		Kubernetes: boundObjects{
			Namespace: m.pod.Namespace, ServiceAccount: boundObject{Name: account},
			Node: boundObject{m.machine.name, m.node.object.UID}, Pod: boundObject{m.pod.Name, m.pod.UID},
		},
	}
	text := base64.RawURLEncoding.EncodeToString
	signed := text([]byte(`{"alg":"RS256","kid":"csisim"}`)) + "." + text(encode(claims))
	signature := sha256.Sum256([]byte(signed))
	token := signed + "." + text(signature[:])
	// A driver may log one token by itself, outside the JSON that it came in.
	m.process.Credentials().Message(&csi.NodePublishVolumeRequest{Secrets: map[string]string{tokensKey: token}})
	m.tokens[key] = authenticationv1.TokenRequestStatus{Token: token, ExpirationTimestamp: apiTime(now.Add(key.lifetime))}
	return m.tokens[key]
}

type tokenClaims struct {
	Audience   []string     `json:"aud"`
	Expiry     int64        `json:"exp"`
	IssuedAt   int64        `json:"iat"`
	Issuer     string       `json:"iss"`
	Kubernetes boundObjects `json:"kubernetes.io"`
	NotBefore  int64        `json:"nbf"`
	Subject    string       `json:"sub"`
}

type boundObjects struct {
	Namespace      string      `json:"namespace"`
	Node           boundObject `json:"node"`
	Pod            boundObject `json:"pod"`
	ServiceAccount boundObject `json:"serviceaccount"`
}

type boundObject struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

func encode[T tokenClaims | map[string]authenticationv1.TokenRequestStatus](value T) []byte {
	data, err := json.Marshal(value)
	utilruntime.Must(err)
	return data
}
