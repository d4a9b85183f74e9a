package kubelet_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/internal/release"
)

const tokensKey = "csi.storage.k8s.io/serviceAccount.tokens"

func TestPeriodicCallsThinOutUntilSomethingChanges(t *testing.T) {
	run(t, driver.MockConfig{VolumeStats: true}, func(c *cluster) {
		c.addDriver(storagev1.CSIDriverSpec{RequiresRepublish: new(true)})
		c.runPod()
		assert.Less(t, c.Now(), time.Second, "Settle does not wait for them")
		c.Advance(61 * time.Second)
		assert.ElementsMatch(t, []string{"NodePublishVolume", "NodeGetVolumeStats"}, c.actions())
		assert.Equal(t, lastRequest[csi.NodePublishVolumeRequest](c).GetTargetPath(),
			lastRequest[csi.NodeGetVolumeStatsRequest](c).GetVolumePath())
		c.Advance(24 * time.Hour)
		assert.Len(t, c.actions(), 2*18)

		c.ok(c.Client().CoreV1().Secrets("default").Create(ctx, &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "new"}}, metav1.CreateOptions{}))
		c.Advance(61 * time.Second)
		assert.Len(t, c.actions(), 2)

		c.deletePod("app")
		c.Settle()
		c.actions()
		c.Advance(time.Hour)
		assert.Empty(t, c.actions())
	})
}

// watchPublishes replaces the plugin with one that shows the test its requests, which the trace has only stripped.
func (c *cluster) watchPublishes(see func(*csi.NodePublishVolumeRequest)) {
	watched := c.backend.Driver()
	watched.Interceptors = append(watched.Interceptors,
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if publish, ok := request.(*csi.NodePublishVolumeRequest); ok {
				see(publish)
			}
			return handler(ctx, request)
		})
	c.Crash("plugin")
	c.Remove("plugin")
	c.Add("plugin", hosting.OfMock(c.backend, watched).Main(node))
	c.Start("plugin")
}

func TestTokensAreRenewedBeforeTheyExpire(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		var tokens []authenticationv1.TokenRequestStatus
		c.watchPublishes(func(request *csi.NodePublishVolumeRequest) {
			var got map[string]authenticationv1.TokenRequestStatus
			assert.NoError(t, json.Unmarshal([]byte(request.GetVolumeContext()[tokensKey]), &got))
			if len(tokens) == 0 || tokens[len(tokens)-1].Token != got["vault"].Token {
				assert.True(t, len(tokens) == 0 || tokens[len(tokens)-1].ExpirationTimestamp.After(time.Now()))
				tokens = append(tokens, got["vault"])
			}
		})
		c.addDriver(storagev1.CSIDriverSpec{RequiresRepublish: new(true), TokenRequests: []storagev1.TokenRequest{{Audience: "vault"}}})
		c.runPod()
		c.Advance(3 * time.Hour)
		if !assert.Len(t, tokens, 4) {
			return
		}
		claims, err := base64.RawURLEncoding.DecodeString(strings.Split(tokens[0].Token, ".")[1])
		assert.NoError(t, err)
		assert.Contains(t, string(claims), `"aud":["vault"]`)
		assert.Contains(t, string(claims), `"sub":"system:serviceaccount:default:default"`)
		assert.Contains(t, string(claims), string(c.pod("app").UID))

		assert.Contains(t, lastRequest[csi.NodePublishVolumeRequest](c).GetVolumeContext()[tokensKey], "***stripped***")
		assert.Equal(t, "refused ***stripped***", c.Credentials().Answer("refused "+tokens[0].Token))
	})
}

func TestTokensInSecrets(t *testing.T) {
	for _, asked := range []bool{false, true} {
		runOn(t, release.V137, driver.MockConfig{}, func(c *cluster) {
			c.addDriver(storagev1.CSIDriverSpec{ServiceAccountTokenInSecrets: &asked, TokenRequests: []storagev1.TokenRequest{{}}})
			c.runPod()
			request := lastRequest[csi.NodePublishVolumeRequest](c)
			assert.Equal(t, asked, request.GetSecrets()[tokensKey] != "")
			assert.Equal(t, !asked, request.GetVolumeContext()[tokensKey] != "")
		})
	}
}
