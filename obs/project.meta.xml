<project name="@PROJECT@">
  <title>healthbox</title>
  <description>Health checks for systemd: service readiness, watchdogs and boot rollback</description>
  <debuginfo>
    <enable/>
  </debuginfo>
  <repository name="openSUSE_Tumbleweed">
    <path project="openSUSE:Factory" repository="snapshot"/>
    <arch>x86_64</arch>
  </repository>
  <repository name="openSUSE_Tumbleweed_ARM">
    <path project="openSUSE:Factory:ARM" repository="standard"/>
    <arch>aarch64</arch>
  </repository>
  <repository name="openSUSE_Tumbleweed_i586">
    <path project="openSUSE:Factory:LegacyX86" repository="standard"/>
    <arch>i586</arch>
  </repository>
  <repository name="openSUSE_Leap_16.0">
    <path project="openSUSE:Leap:16.0" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="Fedora_43">
    <path project="Fedora:43" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="Fedora_44">
    <path project="Fedora:44" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="AlmaLinux_9">
    <path project="AlmaLinux:9" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="AlmaLinux_10">
    <path project="AlmaLinux:10" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="RockyLinux_9">
    <path project="RockyLinux:9" repository="standard"/>
    <arch>x86_64</arch>
  </repository>
  <repository name="RockyLinux_10">
    <path project="RockyLinux:10" repository="standard"/>
    <arch>x86_64</arch>
  </repository>
  <repository name="CentOS_9_Stream">
    <path project="CentOS:CentOS-9:Stream" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="CentOS_10_Stream">
    <path project="CentOS:CentOS-10:Stream" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="Debian_12">
    <path project="Debian:12" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="Debian_13">
    <path project="Debian:13" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="xUbuntu_24.04">
    <path project="Ubuntu:24.04" repository="universe-update"/>
    <path project="Ubuntu:24.04" repository="update"/>
    <path project="Ubuntu:24.04" repository="universe"/>
    <path project="Ubuntu:24.04" repository="standard"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="xUbuntu_26.04">
    <path project="Ubuntu:26.04" repository="universe"/>
    <arch>x86_64</arch>
    <arch>aarch64</arch>
  </repository>
  <repository name="Arch">
    <path project="Arch:Extra" repository="standard"/>
    <arch>x86_64</arch>
  </repository>
</project>
