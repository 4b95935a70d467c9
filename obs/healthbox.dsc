Format: 3.0 (quilt)
Source: healthbox
Binary: healthbox, healthbox-boot
Architecture: any
Version: @VERSION@-1
Maintainer: healthbox maintainers <maintainers@healthbox.example>
Standards-Version: 4.6.2
Build-Depends: debhelper-compat (= 13), cargo (>= 1.85) | cargo-web | cargo-1.85, rustc (>= 1.85) | rustc-web | rustc-1.85
DEBTRANSFORM-TAR: healthbox-@VERSION@.tar.gz
DEBTRANSFORM-FILES-TAR: debian.tar.gz
