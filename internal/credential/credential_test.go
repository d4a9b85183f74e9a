package credential

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/csisim/csisim/sim/trace"
)

func TestPasswordLikeKeys(t *testing.T) {
	for _, key := range []string{
		"password", "password2", "pass", "DB_PASSWORD", "node.session.auth.password_in", "restuserkey", "key",
		"encryptionPassphrase",
		"secretAccessKey", "azurestorageaccountkey", "client-secret", "csi.storage.k8s.io/serviceAccount.tokens",
		"sasToken", "secretValue",
	} {
		assert.True(t, IsKey(key), key)
	}
	for _, key := range []string{
		"csi.storage.k8s.io/provisioner-secret-name", "secretNamespace", "secretProviderClass", "kmsKeyId",
		"disk-encryption-kms-key",
		"topologyKey", "passwordFile", "bypass", "username", "fsType", "",
	} {
		assert.False(t, IsKey(key), key)
	}
}

func TestAnOptionLosesOnlyItsPasswordAndGetsItBack(t *testing.T) {
	for option, want := range map[string]string{
		"vers=3":                       "vers=3",
		"password=two words":           "password=" + Stripped,
		"password=a,,b,ro":             "password=" + Stripped + ",ro",
		`vers=3,password="a,b",ro`:     `vers=3,password="` + Stripped + `",ro`,
		"username=bob%hunter2":         "username=bob%" + Stripped,
		"secret-access-key hunter2":    "secret-access-key " + Stripped,
		"url=https://bob:p@ss@host/a":  "url=https://bob:" + Stripped + "@host/a",
		"url=https://host:80/a@b":      "url=https://host:80/a@b",
		"arn=arn:aws:x:secret:mine":    "arn=arn:aws:x:secret:mine",
		"--token=hunter2 --region=foo": "--token=" + Stripped + " --region=foo",
	} {
		var s Set
		class := func(option string) []byte { return encode(map[string][]string{"mountOptions": {option}}) }
		stripped := s.Manifest(class(option))
		assert.JSONEq(t, string(class(want)), string(stripped))
		restored, missing := s.Restore(stripped)
		assert.Empty(t, missing)
		assert.JSONEq(t, string(class(option)), string(restored))
	}
}

func TestEqualValuesStayEqualAndOthersDiffer(t *testing.T) {
	var s Set
	patch := func(value string) string {
		return string(s.Patch(trace.Ref{Kind: "secret", Name: "a"}, []byte(`{"stringData":{"pin":"`+value+`"}}`)))
	}
	first, second := patch("1"), patch("2")
	assert.NotEqual(t, first, second)
	assert.Equal(t, first, patch("1"))
}

func TestABinaryValueIsRestored(t *testing.T) {
	var s Set
	restored, _ := s.Restore(s.Manifest([]byte(`{"apiVersion":"v1","kind":"Secret","data":{"key":"//4="}}`)))
	assert.JSONEq(t, `{"apiVersion":"v1","kind":"Secret","data":{"key":"//4="},"stringData":{}}`, string(restored))
}

func TestShortValuesGoOnlyWhereTheyMeanTheCredential(t *testing.T) {
	var s Set
	s.Object(&corev1.Secret{
		StringData: map[string]string{
			"code": "1", "on": "true", "login": "root", "id": "Zq7x9", "db": "postgres", "word": "letmein",
		},
	})
	s.Object(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-postgres-0"}})
	const unrelated = `1 of 1 on node-1: attached=true, pvc/data-postgres-0, invalid token: it has expired`
	assert.Equal(t, unrelated, s.Answer(unrelated))
	assert.Equal(t, "the root of it", s.Text("the root of it"))
	for _, text := range []string{"code=1", `{"code":"1"}`, "no user root", "(Zq7x9)", "letmein", "MQ==", "Basic Ym9iOmxldG1laW4=", "pwd=unheard"} {
		assert.NotRegexp(t, "1|root|Zq7x9|letmein|MQ==|Ym9i|unheard", s.Answer(text))
	}
}

func TestAContainersCommandsAndHeadersLoseTheirPasswords(t *testing.T) {
	const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"containers":[{
		"args":["--requirepass","LEAKone","--port","6379"],
		"command":["sh","-c","app --password LEAKtwo --port 6379 && mysql -uroot -pLEAKthree"],
		"readinessProbe":{"httpGet":{"httpHeaders":[{"name":"Authorization","value":"Bearer LEAKfour"}]}}}]}}`
	var known Set
	stripped := known.Manifest([]byte(pod))
	assert.NotContains(t, string(stripped), "LEAK")
	assert.Contains(t, string(stripped), "--port 6379")
	assert.JSONEq(t, string(stripped), string(new(Set).Manifest(stripped)), "a replay must see the same pod")
}

func TestPasswordFieldsOfCustomResourcesAndConfigMapsAreStripped(t *testing.T) {
	var known Set
	spec := map[string]any{"rootPassword": "hunter2hunter2", "passwordSecret": "db-root", "key": "root.txt"}
	database := known.Object(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Database", "spec": spec}})
	assert.Equal(t, map[string]any{"rootPassword": Stripped, "passwordSecret": "db-root", "key": "root.txt"}, database.(*unstructured.Unstructured).Object["spec"])

	config := known.Object(&corev1.ConfigMap{Data: map[string]string{"API_TOKEN": "abcdef123456", "size": "1Gi"}})
	assert.Equal(t, map[string]string{"API_TOKEN": Stripped, "size": "1Gi"}, config.(*corev1.ConfigMap).Data)
}

func TestPasswordsInCommandLinesAreStripped(t *testing.T) {
	for _, command := range []string{
		"iscsiadm -n node.session.auth.password -v %s", "curl -u admin:%s https://array", "smbclient -U bob%%%s", "login --password %s now",
	} {
		var set Set
		assert.Equal(t, fmt.Sprintf(command, Stripped), set.Text(fmt.Sprintf(command, "Zq7x9Zq7")))
	}
	var set Set
	assert.Equal(t, "run -u 1000:1000 --password -f", set.Text("run -u 1000:1000 --password -f"))
}

func TestASchemaLosesItsPasswords(t *testing.T) {
	const password = "hunter2-Zx81kq"
	for schema, fromSecret := range map[string]bool{
		`{"default": {"parameters": {"password": "%s"}}}`:                false,
		`{"x-kubernetes-validations": [{"message": "not password=%s"}]}`: false,
		`{"x-kubernetes-validations": [{"message": "not %s"}]}`:          true,
	} {
		var known Set
		if fromSecret {
			known.Object(&corev1.Secret{Data: map[string][]byte{"password": []byte(password)}})
		}
		definition := &unstructured.Unstructured{}
		assert.NoError(t, definition.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"spec": {"versions": [{"schema": {"openAPIV3Schema": `+schema+`}}]}}`, password)))
		assert.NotContains(t, fmt.Sprint(known.Object(definition)), password, schema)
	}
}
