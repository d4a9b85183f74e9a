package fit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAVariantOfAUsualClassHasItsProvisioner(t *testing.T) {
	for class, want := range map[string]string{
		"gp3": "ebs.csi.aws.com", "gp3-encrypted": "ebs.csi.aws.com", "topolvm-provisioner-thin": "topolvm.io",
		"gp30": "", "fast-gp3": "", "standard": "", "": "",
	} {
		assert.Equal(t, want, provisionerOfUsualClass(class), class)
	}
}
